// Computes and allocates, so that the runtime often changes stacks.
package main

import "time"

var kept [1024][]byte

func mix(x, i uint64) uint64 { return ((x*x+i)*x+i)*(x^i)*(x+i) ^ x>>7 }

//go:noinline
func compute(x uint64) uint64 {
	for i := uint64(0); i < 20000; i++ {
		x = mix(x, i)
	}
	return x
}

//go:noinline
func allocate(size uint64) {
	for i := range kept[:20] {
		kept[(uint64(i)+size)%1024] = make([]byte, 4000+size%60000)
	}
}

func main() {
	x := uint64(3)
	for start := time.Now(); time.Since(start) < 800*time.Millisecond; {
		x = compute(x)
		allocate(x)
	}
}
