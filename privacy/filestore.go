package privacy

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/quoin/quoin"
	"github.com/quoin/quoin/internal/check"
)

const maxFileSize = 1 << 30 // more than any checkpoint

// NewFileStore returns a Store that keeps its checkpoint in the file at path,
// and also uses path+".lock" and path+".tmp". The directory must exist, on a
// local file system. The Store is empty while the file does not exist.
//
// A commit takes the lock, writes and syncs the temporary file, renames it, and
// syncs the directory, so it survives a power cut and is safe between goroutines
// and processes. The files get mode 0600; on Windows they inherit the
// directory's permissions. Linux, macOS, the BSDs and Windows are supported.
func NewFileStore(path string) (Store, error) {
	if err := check.NotEmpty(pkg, "path", len(path)); err != nil {
		return nil, err
	}
	resolved, err := resolve(path)
	if err != nil {
		return nil, fileError(err)
	}
	return fileStore{resolved}, nil
}

// resolve follows links, so that all names of a file share one lock and a rename
// leaves no stale checkpoint behind the link.
func resolve(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		return filepath.EvalSymlinks(path)
	}
	dir, err := filepath.EvalSymlinks(filepath.Dir(path))
	return filepath.Join(dir, filepath.Base(path)), err
}

func fileError(err error) error { return fmt.Errorf("%s: file store: %w", pkg, err) }

type fileStore struct{ path string }

func (f fileStore) Load() (data []byte, err error) {
	err = f.locked(func() error {
		data, err = f.read()
		return err
	})
	return data, err
}

func (f fileStore) CompareAndSwap(old, next []byte) error {
	if err := check.NotEmpty(pkg, "the next checkpoint", len(next)); err != nil {
		return err
	}
	return f.locked(func() error {
		held, err := f.read()
		if err != nil {
			return err
		}
		if !bytes.Equal(held, old) {
			return ErrConflict
		}
		if err := f.write(next); err != nil {
			return fileError(err)
		}
		return nil
	})
}

// locked holds a lock that the system drops when the process dies.
func (f fileStore) locked(do func() error) error {
	file, err := os.OpenFile(f.path+".lock", os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return fileError(err)
	}
	defer file.Close() //nolint:errcheck // nothing was written to it
	unlock, err := lockFile(file)
	if err != nil {
		return fileError(err)
	}
	defer unlock()
	return do()
}

func (f fileStore) read() ([]byte, error) {
	info, err := os.Stat(f.path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, fileError(err)
	case !info.Mode().IsRegular() || info.Size() == 0 || info.Size() > maxFileSize:
		// Taking an emptied file for an empty store would let a stream start over.
		return nil, check.Errorf(pkg, quoin.ErrCorrupt, "%s is empty, too large or not a file, so it is no checkpoint", f.path)
	}
	data, err := os.ReadFile(f.path)
	if err != nil {
		return nil, fileError(err)
	}
	return data, nil
}

func (f fileStore) write(data []byte) error {
	temporary := f.path + ".tmp"
	// A leftover might have a wider mode, so it is not reused.
	if err := os.Remove(temporary); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	file, err := os.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return errors.Join(err, os.Remove(temporary))
	}
	return renameDurably(temporary, f.path)
}
