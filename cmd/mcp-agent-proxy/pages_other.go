//go:build !linux

package main

func releasePages() {}
