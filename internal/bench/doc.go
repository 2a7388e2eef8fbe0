// Package bench loads a source of IDs, times its calls and checks what they
// return for duplicates. A [Target] says what is called and a [Load] how hard,
// so that idraft and other systems are measured by the same loop.
//
// The loop allocates nothing and shares nothing between callers. It reads the
// clock once a call, which shows in calls that take only nanoseconds. Its
// memory does not grow with the length of a run.
package bench
