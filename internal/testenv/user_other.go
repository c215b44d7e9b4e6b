//go:build !unix

package testenv

import "syscall"

func unprivileged() *syscall.SysProcAttr { return nil }

func giveToUnprivileged(string) error { return nil }
