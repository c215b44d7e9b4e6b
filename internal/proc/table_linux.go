package proc

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// procIsOurs reports whether /proc numbers processes as we do. In some sandboxes
// it belongs to an outer PID namespace, where our pids name other processes.
var procIsOurs = sync.OnceValue(func() bool {
	status, err := os.ReadFile("/proc/self/status")
	if ids, ok := statusField(status, "NSpid"); err == nil && ok {
		return ids == strconv.Itoa(os.Getpid()) // one id for each namespace, from /proc's to ours
	}
	self, _ := os.Readlink("/proc/self")
	return self == strconv.Itoa(os.Getpid())
})

// statusField returns the value of a "name: value" line, other than the first, of a file in /proc.
func statusField(file []byte, name string) (string, bool) {
	_, rest, ok := bytes.Cut(file, []byte("\n"+name+":"))
	value, _, _ := bytes.Cut(rest, []byte("\n"))
	return string(bytes.TrimSpace(value)), ok
}

// hasSignal reports whether a set of signals, as /proc gives it, holds sig.
func hasSignal(set uint64, sig unix.Signal) bool { return set&(1<<(sig-1)) != 0 }

// procFolder returns the folder of /proc that describes the process that we call pid.
func procFolder(pid int) (string, error) {
	if procIsOurs() {
		return "/proc/" + strconv.Itoa(pid), nil
	}
	fd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return "", err
	}
	defer func() { _ = unix.Close(fd) }()
	info, err := os.ReadFile("/proc/self/fdinfo/" + strconv.Itoa(fd))
	outerPID, _ := statusField(info, "Pid")
	return "/proc/" + outerPID, err
}

func readStat(pid int) ([]byte, error) {
	var stat []byte
	folder, err := procFolder(pid)
	if err == nil {
		stat, err = os.ReadFile(folder + "/stat")
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ESRCH) {
		return nil, errGone
	}
	return stat, err
}

// The fields of /proc/PID/stat, as proc_pid_stat(5) numbers them.
const (
	statState       = 3
	statParent      = 4
	statGroup       = 5
	statChildFaults = 11
	statStart       = 22
	statIgnored     = 33
)

// statFields returns a function that gives a field after the program's name, which may hold any character. A missing one is "".
func statFields(stat []byte) func(number int) string {
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	return func(number int) string {
		if number-statState >= len(fields) {
			return ""
		}
		return fields[number-statState]
	}
}

func statusOf(pid int) (status, error) {
	stat, err := readStat(pid)
	if err != nil {
		return status{}, err
	}
	return parseStat(pid, stat)
}

func parseStat(pid int, stat []byte) (status, error) {
	field := statFields(stat)
	parent, parentErr := strconv.Atoi(field(statParent))
	group, groupErr := strconv.Atoi(field(statGroup))
	start, startErr := strconv.ParseInt(field(statStart), 10, 64)
	s := status{identity: identity{pid, start}, parent: parent, group: group, zombie: field(statState) == "Z"}
	return s, errors.Join(parentErr, groupErr, startErr)
}

// forkStamp changes when a process has started another. That one is among its children, or has been
// reaped and added its page faults to theirs. Neither holds for a zombie, or where SIGCHLD is ignored.
func forkStamp(pid int) (stamp string, known bool) {
	children, listed := childrenOf(pid)
	stat, _ := readStat(pid) // last, for a child that is reaped in between; without it, no field parses
	field := statFields(stat)
	ignored, err := strconv.ParseUint(field(statIgnored), 10, 64)
	known = listed && err == nil && field(statState) != "Z" && !hasSignal(ignored, unix.SIGCHLD)
	return fmt.Sprint(children, field(statChildFaults)), known
}

// allPIDs lists every process, or none if /proc is not ours.
func allPIDs() []int {
	if !procIsOurs() {
		return nil
	}
	return parsePIDs(folderNames("/proc"))
}

// folderNames lists a folder of /proc, unsorted. That of an ended process is empty.
func folderNames(path string) []string {
	folder, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer folder.Close()
	names, _ := folder.Readdirnames(-1)
	return names
}

func parsePIDs(words []string) (pids []int) {
	for _, word := range words {
		if pid, err := strconv.Atoi(word); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids
}

// lastListing lets trees that stop together share one listing of all processes.
var lastListing struct {
	sync.Mutex
	began  time.Time
	groups map[int][]int // never changed
}

// listGroups returns the pids of each process group, as they are at some time after the call.
func listGroups() map[int][]int {
	asked := time.Now()
	lastListing.Lock()
	defer lastListing.Unlock()
	if lastListing.began.After(asked) {
		return lastListing.groups
	}
	lastListing.began = time.Now()
	lastListing.groups = map[int][]int{}
	for _, pid := range allPIDs() {
		if group, err := unix.Getpgid(pid); err == nil { // far cheaper than reading its stat
			lastListing.groups[group] = append(lastListing.groups[group], pid)
		}
	}
	return lastListing.groups
}

func newProcessTable() processTable {
	groups := sync.OnceValue(listGroups)
	return processTable{
		children: func(pid int) []int {
			children, _ := childrenOf(pid)
			return children
		},
		inGroup: func(group int) []int { return groups()[group] },
	}
}

// childrenOf also reports whether each thread's children could be listed.
func childrenOf(pid int) (children []int, listed bool) {
	if !procIsOurs() {
		return nil, false
	}
	listed = true
	threads := "/proc/" + strconv.Itoa(pid) + "/task/"
	for _, thread := range folderNames(threads) {
		list, err := os.ReadFile(threads + thread + "/children")
		listed = listed && err == nil // the thread has ended, or the kernel keeps no such lists
		children = append(children, parsePIDs(strings.Fields(string(list)))...)
	}
	return children, listed
}

// environOf is empty for another user's process, or one that has ended.
func environOf(pid int) []string {
	environ, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/environ")
	return strings.Split(string(environ), "\x00")
}
