package cli

import (
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/quoin/quoin"
)

// Progress is a callback for the library's long calls. It draws a bar if
// standard error is a terminal and the stage has lasted long enough to notice.
func (p *Program) Progress(now quoin.Progress) {
	if file, ok := p.stderr.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		p.bar.update(file, now)
	}
}

type progressBar struct {
	last  quoin.Progress
	since time.Time
	drawn *progressbar.ProgressBar
}

func (b *progressBar) update(terminal *os.File, now quoin.Progress) {
	if b.since.IsZero() || now.Stage != b.last.Stage || now.Total != b.last.Total || now.Done < b.last.Done {
		b.close()
		b.since = time.Now()
	}
	b.last = now
	if time.Since(b.since) < 300*time.Millisecond {
		return
	}
	if b.drawn == nil {
		total := now.Total
		if total == 0 {
			total = -1 // a spinner
		}
		b.drawn = progressbar.NewOptions64(total,
			progressbar.OptionSetWriter(terminal), progressbar.OptionSetDescription(now.Stage),
			progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
	}
	_ = b.drawn.Set64(now.Done) // a bar that cannot be drawn must not stop the work
}

func (b *progressBar) close() {
	if b.drawn != nil {
		_ = b.drawn.Finish()
	}
	*b = progressBar{}
}
