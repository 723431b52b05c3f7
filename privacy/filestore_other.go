//go:build !(darwin || dragonfly || freebsd || linux || netbsd || openbsd || windows)

package privacy

import (
	"errors"
	"os"
)

func lockFile(*os.File) (unlock func(), err error) { return nil, errors.ErrUnsupported }

func renameDurably(string, string) error { return errors.ErrUnsupported }
