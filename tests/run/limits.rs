//! A server at the limits of its process.

use std::io::Read;
use std::net::TcpStream;

use kafka_protocol::messages::{ApiVersionsRequest, FetchResponse};
use mootlog::ErrorCode;

use crate::common::{Client, orders, read};
use crate::{bootstrap, finish, next_line, shell};

#[test]
fn clients_past_the_open_files_limit_are_refused_and_the_cluster_goes_on() {
    let folder = tempfile::tempdir().unwrap();
    let mut serve = shell(&format!(
        r#"ulimit -n 64; exec "$MOOTLOG" serve --port 0 --exit-on-stdin-close --data-dir {} \
            -c metadata.log.max.record.bytes.between.snapshots=1"#,
        folder.path().display()
    ));
    let ready = next_line(&mut serve);
    let mut clients = Vec::from_iter((0..80).map(|_| Client::new(bootstrap(&ready), "shop")));
    let answers =
        Vec::from_iter(clients.iter_mut().map(|it| it.call(1, 0, &ApiVersionsRequest::default()).err()));
    assert_eq!((answers[9], answers[79]), (None, Some(ErrorCode::NETWORK_EXCEPTION)));

    let control = ready.split(' ').find_map(|field| field.strip_prefix("control=")).unwrap();
    for command in ["create-topic orders replicas=1,2,3", "seed orders-0 tea", "stop 3", "start 3", "settle"]
    {
        let (status, _, error) = finish(shell(&format!(r#""$MOOTLOG" ctl --control {control} {command}"#)));
        assert_eq!(status, 0, "{command}: {error}");
    }
    assert_eq!(clients[0].produce(1, -1, "toast"), Ok(1));
    let (status, _, log) = finish(serve);
    assert!(status == 0 && log.contains("limit of 64 open files"), "{log}");
}

#[test]
fn a_connection_is_closed_only_after_its_last_reply() {
    let (cluster, mut client) = orders();
    let value = "x".repeat(900_000);
    (0..20).for_each(|_| _ = client.produce(1, -1, &value).unwrap());
    let mut fetch = read(&["orders"], 0, -1).with_max_bytes(i32::MAX);
    fetch.topics[0].partitions[0].partition_max_bytes = i32::MAX;
    client.send(1, 12, &fetch).unwrap();
    while cluster.requests().unwrap().len() < 21 {
        std::thread::yield_now();
    }
    // The reply is larger than the socket's buffers, and a request that is never read follows it.
    client.send(1, 0, &ApiVersionsRequest::default()).unwrap();
    cluster.stop(1).unwrap();
    let reply: FetchResponse = client.receive(1, 12).unwrap();
    assert!(reply.responses[0].partitions[0].records.as_ref().unwrap().len() > 20 * value.len());
}

#[test]
fn a_client_sees_the_end_of_a_closed_connection() {
    let (cluster, _) = orders();
    let mut stream = TcpStream::connect(cluster.bootstrap().split(',').next().unwrap()).unwrap();
    std::io::Write::write_all(&mut stream, b"not Kafka at all").unwrap();
    assert_eq!(stream.read(&mut [0]).unwrap(), 0);
}
