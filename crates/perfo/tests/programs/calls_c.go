// Spends its time in C.
package main

/*
#cgo CFLAGS: -O2
__attribute__((noipa)) void native_loop(void) { for (int i = 0; i < 1000000; i++) __asm__ volatile(""); }
*/
import "C"

import "time"

//go:noinline
func callNative() { C.native_loop() }

func main() {
	for start := time.Now(); time.Since(start) < 500*time.Millisecond; {
		callNative()
	}
}
