package quoin

// Progress says how far a long call has come. Such calls take a func(Progress)
// in their options, and call it on the goroutine that called them, so it needs
// no lock. It should return quickly.
type Progress struct {
	// Stage names the current phase, such as "select" or "train".
	Stage string

	// Done and Total count the units of work in that phase.
	// Total is 0 when it is not known in advance.
	Done, Total int64
}
