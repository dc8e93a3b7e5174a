# Small helpers for times.
package Perf::Trace::Util;

use strict;
use warnings;
use Exporter 'import';

our @EXPORT = qw(avg nsecs nsecs_secs nsecs_nsecs nsecs_usecs nsecs_str clear_term);

my $second = 1_000_000_000;

sub avg         { $_[0] / $_[1] }
sub nsecs       { $_[0] * $second + $_[1] }
sub nsecs_secs  { use integer; $_[0] / $second }
sub nsecs_nsecs { $_[0] % $second }
sub nsecs_usecs { use integer; $_[0] / 1000 }
sub nsecs_str   { sprintf '%5u.%09u', nsecs_secs($_[0]), nsecs_nsecs($_[0]) }
sub clear_term  { print "\e[H\e[2J" }

1;
