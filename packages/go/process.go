package mootlogtest

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"sync"
)

const howToGetIt = "put the mootlog program on the path, or name it in MOOTLOG_BINARY. " +
	"It is in each archive and wheel of a release, and in a checkout of mootlog `cargo install --locked --path .` builds it"

// Read at once, so that a test which changes the environment still joins the run that it is under.
var runAtStart = os.Getenv("MOOTLOG_RUN")

// A test may replace the default transport with a mock, and the endpoint closes idle connections.
var client = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

// process is a `mootlog fixture`. It ends when its standard input does, and so when this process dies.
type process struct {
	child  *exec.Cmd
	turn   sync.Mutex
	input  io.WriteCloser
	output *bufio.Reader
	ready  struct {
		Bootstrap, Control, Token string
		Client                    map[string]string
		SecurityDir               string `json:"security_dir"`
	}
}

func startProcess(flags []string) (*process, error) {
	binary, err := exec.LookPath(cmp.Or(os.Getenv("MOOTLOG_BINARY"), "mootlog"))
	if err != nil {
		return nil, fmt.Errorf("%w: %s", err, howToGetIt)
	}
	child := exec.Command(binary, append([]string{"fixture"}, flags...)...)
	// go test notes what a running test reads, so this also keeps it from answering a run or a hunt from its cache.
	run := os.Getenv("MOOTLOG_RUN")
	child.Env = append(os.Environ(), "MOOTLOG_RUN="+cmp.Or(runAtStart, run))
	child.Stderr = os.Stderr
	input, inputErr := child.StdinPipe()
	output, outputErr := child.StdoutPipe()
	if err := errors.Join(inputErr, outputErr, child.Start()); err != nil {
		return nil, err
	}
	p := &process{child: child, input: input, output: bufio.NewReader(output)}
	if err := p.read(&p.ready); err != nil {
		p.end()
		return nil, err
	}
	return p, nil
}

func (p *process) command(words []string) (json.RawMessage, error) {
	var command any = words
	if len(words) == 1 {
		command = words[0]
	}
	body, err := json.Marshal(map[string]any{"command": command})
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequest(http.MethodPost, p.ready.Control+"/command", bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if p.ready.Token != "" {
		request.Header.Set("Authorization", "Bearer "+p.ready.Token)
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, fmt.Errorf("the cluster did not answer: %w", err)
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		return nil, cmp.Or(complaint(reply), errors.New(response.Status))
	}
	return reply, err
}

func (p *process) ask(request map[string]any, reply any) error {
	p.turn.Lock()
	defer p.turn.Unlock()
	// If the process has ended, its last line says why.
	_ = json.NewEncoder(p.input).Encode(request)
	return p.read(reply)
}

func (p *process) read(reply any) error {
	line, err := p.output.ReadBytes('\n')
	if err != nil {
		return fmt.Errorf("%s has ended, or is older than this package; see its standard error", p.child.Path)
	}
	if err := complaint(line); err != nil {
		return err
	}
	return json.Unmarshal(line, reply)
}

func (p *process) end() {
	_ = p.input.Close()
	_ = p.child.Wait()
}

// complaint is the server's sentence, if the reply is one.
func complaint(reply []byte) error {
	var failure struct{ Error string }
	if json.Unmarshal(reply, &failure) == nil && failure.Error != "" {
		return errors.New(failure.Error)
	}
	return nil
}
