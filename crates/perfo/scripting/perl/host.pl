# Runs a script for `perfo script -s`.
# Arguments: the descriptor to read batches from, the one to answer on, the script, and its arguments.
package Perfo::Host;

use strict;
use warnings;

# Loaded now, before a script puts the folder of perf's own modules first.
use Perf::Trace::Context ();
use Perf::Trace::Core ();
use Perf::Trace::Util ();

# The functions of every package, as the script would name them.
sub functions_in {
    my ($package, $depth) = @_;
    no strict 'refs';
    return map {
        /::$/ ? ($depth && $_ ne 'main::' ? functions_in("$package$_", $depth - 1) : ())
            : defined &{"main::$package$_"} ? ("$package$_" => \&{"main::$package$_"}) : ()
    } keys %{"main::$package"};
}

sub frames {
    my @values = unpack '(Q L/a L/a Q3)*', shift;
    my @frames;
    while (my ($ip, $dso, $name, $start, $end, $binding) = splice @values, 0, 6) {
        push @frames, { ip => $ip };
        $frames[-1]{dso} = $dso if length $dso;
        $frames[-1]{sym} = { name => $name, start => $start, end => $end, binding => $binding } if length $name;
    }
    return \@frames;
}

open my $feed, '<&=:raw', shift or die "perfo: $!\n";
open my $answer, '>&=', shift or die "perfo: $!\n";
$0 = shift;
{
    package main;
    do($0 =~ m{^\.{0,2}/} ? $0 : "./$0");
    die $@ if $@;
}
main::trace_begin() if defined &main::trace_begin;

my %functions = ((map { $_ => Perf::Trace::Core->can($_) } grep { /^define_/ } @Perf::Trace::Core::EXPORT),
    functions_in('', 1));
print {$answer} join(' ', map { "$_=0" } grep { !/\s/ } keys %functions), "\n";
close $answer;

# As in perf, Ctrl-C ends the events, and the script still gives its results.
my $interrupted;
$SIG{INT} ||= sub { $interrupted = 1 };
my $stack_place = 7;
while (!$interrupted && read($feed, my $length, 4)) {
    read $feed, my $batch, unpack 'L', $length;
    my @calls = unpack '(L/a)*', $batch;
    while (my ($template, $values) = splice @calls, 0, 2) {
        my ($name, @arguments) = unpack $template, $values;
        # Only the handlers of tracepoints have this many arguments.
        $arguments[$stack_place] = length $arguments[$stack_place] ? frames($arguments[$stack_place]) : []
            if @arguments > $stack_place;
        $functions{$name}->(@arguments);
    }
}
close $feed;
main::trace_end() if defined &main::trace_end;
