package workspace

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"slices"
	"strings"
	"sync"

	"mcp-agent-proxy/internal/task"
)

// Seen stores what one agent or script has read of each file, so that it lasts
// across a resume. The stamps mean nothing outside this package. It must be safe
// for concurrent use.
type Seen interface {
	Get(rel string) (stamp string, ok bool)
	Put(rel, stamp string)
}

var (
	errStale  = errors.New("it has changed since you read it; read it again first")
	errUnread = errors.New("it exists, and read_file has not shown it to you; read it first")
)

// absent is the version of a file that does not exist.
const absent = "absent"

// fileVersion identifies a file's content. Times would not do: they are too coarse
// to show a quick change, and a save that changes nothing moves them.
func fileVersion(file io.ReaderAt, info fs.FileInfo) (string, error) {
	if info.Size() > maxFileBytes {
		return fmt.Sprint(info.Size(), "@", info.ModTime().UnixNano()), nil
	}
	hash := sha256.New()
	_, err := io.Copy(hash, io.LimitReader(io.NewSectionReader(file, 0, maxFileBytes), info.Size())) // the limit sizes the buffer
	return versionFromSum(hash.Sum(nil)), err
}

func versionOf(data []byte) string {
	sum := sha256.Sum256(data)
	return versionFromSum(sum[:])
}

func versionFromSum(sum []byte) string { return fmt.Sprintf("%x", sum[:12]) }

// A reading is what the caller has seen of one version of a file. Its stamp is
// the version, followed by the part as JSON unless the caller has seen it all.
type reading struct {
	version string
	part    *part // nil for all of it
}

// A part is less than a whole file.
type part struct {
	Lines []span `json:"lines,omitempty"` // in order, with gaps between them
	// Outdated is set if the caller read another version before, and may still hold its text.
	Outdated bool `json:"outdated,omitempty"`
}

// A span is the numbers of a first and a last line. To the file's end is math.MaxInt32.
type span [2]int

func (p *part) add(more ...span) {
	spans := slices.Concat(p.Lines, more)
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a[0], b[0]) })
	p.Lines = nil
	for _, s := range spans {
		last := len(p.Lines) - 1
		if last >= 0 && s[0]-1 <= p.Lines[last][1] {
			p.Lines[last][1] = max(p.Lines[last][1], s[1])
		} else {
			p.Lines = append(p.Lines, s)
		}
	}
}

// linesFromStart is how many lines have been read before the first gap.
func (p *part) linesFromStart() int {
	if len(p.Lines) == 0 || p.Lines[0][0] > 1 {
		return 0
	}
	return p.Lines[0][1]
}

// reads applies the rules on reading before writing to one caller. Without a Seen there are none.
type reads struct {
	seen   Seen
	script bool
}

// noting makes each update of a reading one step: a caller may read several pages at once.
var noting sync.Mutex

func (r reads) get(rel string) (reading, bool) {
	if r.seen == nil {
		return reading{}, false
	}
	stamp, ok := r.seen.Get(rel)
	version, rest, partial := strings.Cut(stamp, " ")
	known := reading{version: version}
	if partial {
		known.part = new(part)
		_ = json.Unmarshal([]byte(rest), known.part) // if it is damaged, no line counts as read
	}
	return known, ok && version != ""
}

func (r reads) put(rel string, known reading) {
	switch {
	case r.seen == nil:
	case known.part == nil:
		r.seen.Put(rel, known.version)
	default:
		r.seen.Put(rel, known.version+" "+string(task.Encode(known.part)))
	}
}

// forget makes a file one that the caller has not read.
func (r reads) forget(rel string) { r.put(rel, reading{}) }

// noteWhole records that the caller knows all of a version.
func (r reads) noteWhole(rel, version string) { r.put(rel, reading{version: version}) }

// notePart records that the caller has looked at a version, and read these lines. Parts add up.
func (r reads) notePart(rel, version string, lines ...span) {
	noting.Lock()
	defer noting.Unlock()
	known, ok := r.get(rel)
	if known.version != version {
		known = reading{version, &part{Outdated: ok}}
	}
	if known.part == nil {
		return
	}
	known.part.add(lines...)
	if known.part.linesFromStart() == math.MaxInt32 {
		known.part = nil
	}
	r.put(rel, known)
}

// noteReplaced records that the caller has written or deleted a whole file. For a
// script that never read it, the file stays one that it may write over unchecked.
func (r reads) noteReplaced(rel, version string) {
	if _, ok := r.get(rel); ok || !r.script {
		r.noteWhole(rel, version)
	}
}

// noteEdited records the caller's own edit, which shows it nothing new of the file.
func (r reads) noteEdited(rel, before, after string) {
	noting.Lock()
	defer noting.Unlock()
	known, _ := r.get(rel)
	if known.version != before {
		return // the file still holds what the caller has not seen
	}
	known.version = after
	if known.part != nil {
		known.part.Lines = nil // their numbers may have moved
	}
	r.put(rel, known)
}

// checkDelete says why the caller may not delete this version of a file. Deleting
// is a choice to lose all of it, so a look at any part will do.
func (r reads) checkDelete(rel, version string) error {
	known, ok := r.get(rel)
	switch {
	case ok && known.version != version:
		return errStale
	case ok || r.seen == nil || r.script:
		return nil // a script's author has chosen its files
	case version == absent || version == versionOf(nil):
		return nil // there is nothing to lose
	}
	return errUnread
}

// checkReplace says why the caller may not replace this version of a file. A model
// that has read only a part would drop the rest without knowing it.
func (r reads) checkReplace(rel, version string) error {
	err := r.checkDelete(rel, version)
	if errors.Is(err, errUnread) {
		return fmt.Errorf("%w, or change it with edit_file, which needs no reading", err)
	}
	if err != nil {
		return err
	}
	known, _ := r.get(rel)
	switch {
	case known.part == nil:
		return nil
	case !r.script:
		return fmt.Errorf("you have read only a part of it, and write_file would drop the rest; use edit_file, or read on with offset %d, or delete it first if none of it is wanted",
			known.part.linesFromStart()+1)
	case known.part.Outdated:
		return errStale
	}
	return nil
}

// undecodableKey holds the last file that the caller read and that is not UTF-8. No file has this path.
const undecodableKey = "."

func (r reads) noteUndecodable(rel string) {
	if r.seen != nil {
		r.seen.Put(undecodableKey, rel)
	}
}

// checkCopy refuses text that may be a damaged copy of a file that is not UTF-8:
// it would put U+FFFD into a file that has none.
func (r reads) checkCopy(before, after string) error {
	if r.seen == nil || !strings.Contains(after, "\ufffd") || strings.Contains(before, "\ufffd") {
		return nil
	}
	if source, ok := r.seen.Get(undecodableKey); ok {
		return fmt.Errorf("the text holds U+FFFD, which stands for bytes of %s that are not UTF-8, so it would be a damaged copy; leave those characters out, or convert that file to UTF-8", source)
	}
	return nil
}
