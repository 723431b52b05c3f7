package privacy

import (
	"bytes"
	"sync"
)

// A Store holds the checkpoint of one durable mechanism. A checkpoint is as
// secret as the records themselves.
//
// The guarantee rests on the Store never going back. A Store that was copied, or
// rolled back from a backup, cannot be detected, and restoring from it releases
// steps twice. Use [Options.RecoverFrom] instead.
type Store interface {
	// Load returns the checkpoint, or nil if there is none.
	Load() ([]byte, error)

	// CompareAndSwap atomically replaces the checkpoint with next if it equals
	// old, where nil stands for none, and otherwise returns [ErrConflict]. It
	// returns nil only once next would survive a crash. It must not change its
	// arguments, nor call the mechanism.
	CompareAndSwap(old, next []byte) error
}

// NewMemoryStore returns an empty Store that lasts as long as the process, for
// tests. It is safe for concurrent use, and prints nothing of its content.
func NewMemoryStore() Store {
	held := new(memoryCell)
	return &memoryStore{func() *memoryCell { return held }}
}

type memoryStore struct {
	cell func() *memoryCell
}

type memoryCell struct {
	mu   sync.Mutex
	data []byte
}

func (m *memoryStore) Load() ([]byte, error) {
	c := m.cell()
	c.mu.Lock()
	defer c.mu.Unlock()
	return bytes.Clone(c.data), nil
}

func (m *memoryStore) CompareAndSwap(old, next []byte) error {
	c := m.cell()
	c.mu.Lock()
	defer c.mu.Unlock()
	if !bytes.Equal(c.data, old) {
		return ErrConflict
	}
	c.data = bytes.Clone(next)
	return nil
}
