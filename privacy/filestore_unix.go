//go:build darwin || dragonfly || freebsd || linux || netbsd || openbsd

package privacy

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
)

func lockFile(file *os.File) (unlock func(), err error) {
	fd := int(file.Fd())
	for err = syscall.EINTR; errors.Is(err, syscall.EINTR); {
		err = syscall.Flock(fd, syscall.LOCK_EX)
	}
	return func() { _ = syscall.Flock(fd, syscall.LOCK_UN) }, err // closing unlocks too
}

// renameDurably syncs the directory, or else a power cut could undo a commit
// whose release is already public.
func renameDurably(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(to))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
