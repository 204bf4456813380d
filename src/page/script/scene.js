// Which stories are told together, and which of their events the chart shows.

/** The least room that an event takes in the chart, and the most events that it shows. */
const COLUMN = 80;
const MAX_COLUMNS = 13;
/** How many clients, groups or transactional ids get a lane in another's story. */
const MAX_OTHERS = 3;

/** @param {number[]} values */
function distinct(values) {
  return [...new Set(values)].sort((a, b) => a - b);
}

/** @param {Partition} partition */
function brokersOf(partition) {
  return distinct([
    ...partition.bands.flatMap((state) => state.replicas),
    ...partition.lanes.flatMap((lane) => lane.broker ?? []),
  ]);
}

/**
 * The subject, and those whose stories bear on its own.
 * @param {Model} model @param {View} view @returns {Subject[]}
 */
function castOf(model, { subject, finding }) {
  if (finding && subject.type !== "cluster") return [...new Set([subject, ...subjectsOf(model, finding)])];
  const clients = (/** @type {(it: Client) => boolean} */ wanted) => model.clients.filter(wanted).slice(0, MAX_OTHERS);
  switch (subject.type) {
    case "partition": {
      const found = findingsOf(model, subject).flatMap((it) =>
        subjectsOf(model, it).filter(({ type }) => type !== "partition"),
      );
      const troubled = clients((client) =>
        client.notes.some((note) => note.partition === subject.name && isWithin(subject, note)),
      );
      return [subject, ...[...new Set([...found, ...troubled])].slice(0, MAX_OTHERS)];
    }
    case "client":
      return [
        subject,
        ...model.groups.filter((it) => it.clients.includes(subject.id)).slice(0, MAX_OTHERS),
        ...model.transactions.filter((it) => it.client === subject.id).slice(0, MAX_OTHERS),
      ];
    case "group":
      return [subject, ...clients((it) => subject.clients.includes(it.id))];
    case "transaction":
      return [subject, ...clients((it) => it.id === subject.client)];
    case "cluster":
      return [subject];
  }
}

/**
 * Whether a moment falls in the part of a subject's story that is known.
 * @param {Subject} subject @param {Moment} moment
 */
function isWithin(subject, { at }) {
  if (subject.gaps.some(([from, to]) => from <= at && at < to)) return false;
  return subject.type !== "partition" || (at >= subject.since.at && at <= (deletionOf(subject)?.at ?? Infinity));
}

/**
 * The notes of the cast, and those of the cluster that bear on it.
 * @param {Model} model @param {Subject} subject @param {Partition | undefined} partition @param {Actor[]} actors
 */
function notesOf(model, subject, partition, actors) {
  if (subject.type === "cluster") return model.cluster.notes;
  const clients = actors.filter((it) => it.type === "client");
  const nodes = new Set([
    ...(partition ? brokersOf(partition) : clients.flatMap((it) => it.notes.flatMap((note) => note.nodes ?? []))),
    ...actors.flatMap((it) => (it.type === "client" ? [] : it.coordinators)),
    ...model.nodes.filter((it) => it.is_controller).map((it) => Number(it.id)),
  ]);
  const names = new Set(
    partition ? [partition.name] : clients.flatMap((it) => it.notes.flatMap((note) => note.partition ?? [])),
  );
  const isNear = (/** @type {Note} */ note) => note.nodes?.some((node) => nodes.has(node)) ?? true;
  const bears = (/** @type {Note} */ note) => {
    const { aim } = note;
    if (aim) return actors.some((it) => it.type === aim.type && it.id === aim.id) && (!partition || isNear(note));
    return note.kind !== "rule" && (note.partition ? names.has(note.partition) : isNear(note));
  };
  const ofOthers = (/** @type {Actor} */ actor) =>
    actor === subject || actor.type !== "client"
      ? actor.notes
      : actor.notes.filter((note) => note.kind === "error" && isNear(note));
  return [...model.cluster.notes.filter(bears), ...(partition?.notes ?? []), ...actors.flatMap(ofOthers)];
}

/**
 * A finding's causes. One whose note was dropped is told from the finding alone.
 * @param {Model} model @param {Finding} finding @returns {Note[]}
 */
function causesOf(model, finding) {
  return finding.causes.map(({ at, ms, command, has_note }, index) => {
    const note = has_note ? model.cluster.notes.find((it) => it.at === at) : undefined;
    return (
      note ?? { at: at + (index + 1) / 64, ms, kind: "fault", label: command, text: `The fault “${command}” begins.` }
    );
  });
}

/** @param {Finding} finding */
function findingInWords({ client_id, headline }) {
  return client_id === null ? capitalised(headline) : `Client “${client_id}”: ${headline}`;
}

/**
 * Where a log dropped the records that a finding says were lost: when its broker was back, which may be before the
 * election.
 * @param {Note[]} notes @param {Finding} finding
 */
function lossOf(notes, finding) {
  const losses = notes.filter(
    ({ dropped }) => dropped && finding.lost.some(([first, last]) => first < dropped[1] && last >= dropped[0]),
  );
  return (
    losses.find(({ ms }) => ms >= finding.ms) ?? losses.findLast(({ ms }) => ms >= (finding.causes[0]?.ms ?? Infinity))
  );
}

/**
 * A log that drops records has lost nothing that a client relied on, unless the verdict says so.
 * @param {Note[]} notes @param {Finding[]} findings
 */
function withLosses(notes, findings) {
  const losses = new Map(findings.filter((it) => it.lost.length > 0).map((it) => [lossOf(notes, it), it]));
  return notes.map((note) =>
    losses.has(note)
      ? { ...note, text: `${note.text} Client “${losses.get(note)?.client_id}” had been told that they were stored.` }
      : note,
  );
}

/** @param {Model} model @param {View} view @param {number} width @returns {Scene} */
function sceneOf(model, view, width) {
  const { subject, finding } = view;
  const cast = castOf(model, view);
  const partition = cast.find((it) => it.type === "partition");
  const actors = cast.filter((it) => it.type !== "partition" && it.type !== "cluster");
  const findings = findingsOf(model, subject);
  const causes = new Set(finding ? causesOf(model, finding) : []);
  const told = notesOf(model, subject, partition, actors).filter((note) => isWithin(subject, note));
  /** @type {Note[]} */
  const found = findings.map((it, index) => {
    const at = it.at + 0.5 + index / 4096;
    return {
      at,
      ms: it.ms,
      kind: "finding",
      label: `finding: ${it.kind}`,
      text: `${findingInWords(it)}.`,
      finding: it,
    };
  });
  const notes = [...new Set([...withLosses(told, findings), ...causes, ...found])];
  for (const [at] of subject.gaps) {
    notes.push({ at: at - 0.125, ms: NaN, kind: "gap", label: "not kept", text: "The events here were not kept." });
  }
  // A stall is no event, so what follows the last event needs a column of its own.
  if (!model.live && actors.some((it) => it === subject || it.type === "group")) {
    notes.push({ at: model.end.at + 1, ms: model.end.ms, kind: "other", label: "the end", text: "The run ends." });
  }
  notes.sort((a, b) => a.at - b.at);
  const { event } = view;
  const current =
    event === undefined
      ? found.find((it) => it.finding === finding)
      : (notes.find((it) => it.at >= event) ?? notes.at(-1));
  const columns = Math.min(Math.max(Math.floor(width / COLUMN), 4), MAX_COLUMNS);
  const places = drawnPlaces(notes, aims(model, view, notes, current, causes), columns);
  const from = notes[places[0] - 1]?.at ?? (partition ? Math.min(partition.since.at, notes[0]?.at ?? Infinity) - 1 : 0);
  const to = notes[places[places.length - 1] + 1]?.at ?? model.end.at + 2;
  return {
    model,
    view,
    partition,
    actors,
    notes,
    causes,
    current,
    drawn: places.map((place) => notes[place]),
    from,
    to,
  };
}

/**
 * The notes that the chart should show, the most wanted first. Unless the reader has chosen, those are the latest on
 * a live page, and otherwise the first harm or a client's last error.
 * @param {Model} model
 * @param {View} view
 * @param {Note[]} notes
 * @param {Note | undefined} current
 * @param {Set<Note>} causes
 */
function aims(model, view, notes, current, causes) {
  if (current && view.event !== undefined) return [current];
  if (current) {
    const loss = view.finding && lossOf(notes, view.finding);
    const [last, ...earlier] = [...causes].reverse();
    return [current, last, loss, ...earlier].flatMap((note) => note ?? []);
  }
  const first = (/** @type {string} */ kind) => notes.find((it) => it.kind === kind);
  const harm =
    first("finding") ??
    first("loss") ??
    (view.subject.type === "client" ? notes.findLast((it) => it.kind === "error") : undefined);
  return [(model.live ? undefined : harm) ?? notes.at(-1)].flatMap((note) => note ?? []);
}

/**
 * The places of the aims, and of as many of their neighbours as there is room for.
 * @param {Note[]} notes @param {Note[]} wanted @param {number} columns
 */
function drawnPlaces(notes, wanted, columns) {
  const centres = wanted.slice(0, Math.ceil(columns * 0.7)).map((note) => notes.indexOf(note));
  const places = new Set(centres);
  for (let distance = 1; distance <= columns; distance++) {
    for (const place of centres.flatMap((centre) => [centre - distance, centre + distance])) {
      if (places.size < columns && place in notes) places.add(place);
    }
  }
  return distinct([...places]);
}
