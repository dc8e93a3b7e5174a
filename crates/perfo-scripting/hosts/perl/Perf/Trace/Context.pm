# What a handler can ask about the current event: its context holds three fields, a byte each.
package Perf::Trace::Context;

use strict;
use warnings;
use Exporter 'import';

our @EXPORT = qw(common_flags common_pc common_lock_depth);

sub common_flags      { $_[0] & 255 }
sub common_pc         { $_[0] >> 8 & 255 }
sub common_lock_depth { $_[0] >> 16 & 255 }

1;
