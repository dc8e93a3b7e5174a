# Names for the values of tracepoint fields.
package Perf::Trace::Core;

use strict;
use warnings;
use Exporter 'import';

our @EXPORT = qw(define_flag_field define_flag_value define_symbolic_field define_symbolic_value
    flag_str symbol_str trace_flag_str);

my (%separators, %flags, %symbols);
my %trace_flags =
    (0 => 'NONE', 1 => 'IRQS_OFF', 2 => 'IRQS_NOSUPPORT', 4 => 'NEED_RESCHED', 8 => 'HARDIRQ', 16 => 'SOFTIRQ');

sub define_flag_field     { $separators{ $_[0] }{ $_[1] } = $_[2] }
sub define_flag_value     { $flags{ $_[0] }{ $_[1] }{ $_[2] } = $_[3] }
sub define_symbolic_field { $symbols{ $_[0] }{ $_[1] } ||= {} }
sub define_symbolic_value { $symbols{ $_[0] }{ $_[1] }{ $_[2] } = $_[3] }

sub set_bits {
    my ($names, $value) = @_;
    return $names->{0} // () unless $value;
    my @found;
    for my $mask (sort { $a <=> $b } map { $_ + 0 || () } keys %$names) {
        next if ($value & $mask) != $mask;
        push @found, $names->{$mask};
        $value -= $mask;
    }
    return @found;
}

sub flag_str {
    my ($event, $field, $value) = @_;
    return join ' ' . ($separators{$event}{$field} // '|') . ' ', set_bits($flags{$event}{$field} // {}, $value);
}

sub symbol_str { $symbols{ $_[0] }{ $_[1] }{ $_[2] } // '' }

sub trace_flag_str { join ' | ', set_bits(\%trace_flags, shift) }

1;
