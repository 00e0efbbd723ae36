// Repeats a loop's condition at the end of its body. llvmpipe otherwise runs the body once more,
// with every invocation masked off. `do ... while` avoids that too, but gives wrong values on
// llvmpipe unless all invocations exit in the same iteration.
#define BREAK_UNLESS(test) if (!(test)) { break; }
