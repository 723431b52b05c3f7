package bench

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"time"

	"github.com/quoin/quoin/internal/linalg"
)

// A Call asks for one function of the program's peer.py. Arrays, as NumPy
// arrays, and Numbers are its keyword arguments.
type Call struct {
	Function string
	Threads  int // 0 is GOMAXPROCS
	Arrays   map[string]Array
	Numbers  map[string]float64
}

// An Array is an input of a peer.
type Array struct {
	Shape []int  `json:"shape"`
	Type  string `json:"type"`
	data  []byte
}

// NewArray copies values, whose last axis runs fastest.
func NewArray[T linalg.Float](values []T, shape ...int) Array {
	data, _ := binary.Append(nil, binary.LittleEndian, values) // floats have a fixed size
	return Array{shape, fmt.Sprint("<f", binary.Size(T(0))), data}
}

// An Answer holds the peer's best time and the values it computed, flattened.
type Answer struct {
	Seconds float64
	Values  []float64
}

// Peer runs a call in Python, which QUOIN_PYTHON names.
func (r *Run) Peer(call Call) (Answer, error) {
	if r.peer == nil {
		var err error
		if r.peer, err = startPeer(r.name); err != nil {
			return Answer{}, fmt.Errorf("starting the peer (use internal/bench/run): %w", err)
		}
	}
	answer, err := r.peer.ask(call, r.budget)
	if err != nil {
		return Answer{}, fmt.Errorf("peer %s: %w", call.Function, err)
	}
	time.Sleep(200 * time.Millisecond) // the peer's threads spin for a while after their work
	return answer, nil
}

// A peer is a Python process. A request is a line of JSON followed by the bytes
// of its arrays; harness.py is the other end.
type peer struct {
	process *exec.Cmd
	in      io.WriteCloser
	out     *bufio.Reader
}

func startPeer(name string) (*peer, error) {
	dir := filepath.Join("internal", "bench")
	process := exec.Command(cmp.Or(os.Getenv("QUOIN_PYTHON"), "python3"), filepath.Join(dir, name, "peer.py"))
	process.Env, process.Stderr = append(os.Environ(), "PYTHONPATH="+dir, "PYTHONDONTWRITEBYTECODE=1"), os.Stderr
	in, err := process.StdinPipe()
	if err != nil {
		return nil, err
	}
	out, err := process.StdoutPipe()
	if err != nil {
		return nil, err
	}
	return &peer{process, in, bufio.NewReader(out)}, process.Start()
}

func (p *peer) ask(call Call, budget time.Duration) (Answer, error) {
	request := struct {
		Call
		Order  []string
		Budget float64
	}{Call: call, Budget: budget.Seconds()}
	request.Threads = cmp.Or(call.Threads, runtime.GOMAXPROCS(0))
	for name := range call.Arrays {
		request.Order = append(request.Order, name)
	}
	if err := json.NewEncoder(p.in).Encode(request); err != nil {
		return Answer{}, err
	}
	for _, name := range request.Order {
		if _, err := p.in.Write(call.Arrays[name].data); err != nil {
			return Answer{}, err
		}
	}
	var head struct{ Seconds, Count float64 }
	if err := binary.Read(p.out, binary.LittleEndian, &head); err != nil {
		return Answer{}, err
	}
	answer := Answer{head.Seconds, make([]float64, int(head.Count))}
	return answer, binary.Read(p.out, binary.LittleEndian, answer.Values)
}

// close ends the process. Any failure has already shown as a missing answer.
func (p *peer) close() {
	_ = p.in.Close()
	_ = p.process.Wait()
}
