/* Never run: recordings that are made by hand borrow these names. */
int start(int n) { return n + 1; }
int parse(int n) { return n + 2; }
int solve(int n) { return n + 3; }
int copy(int n) { return n + 4; }
