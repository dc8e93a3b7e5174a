# Runs a script for `perfo script -s`.
# Arguments: the descriptor to read batches from, the one to answer on, the script, and its arguments.
package Perfo::Host;

use strict;
use warnings;

# Loaded now, before a script puts the folder of perf's own modules first.
use Perf::Trace::Context ();
use Perf::Trace::Core ();
use Perf::Trace::Util ();

# The members of a kind of call.
use constant { FUNCTION => 0, TEMPLATE => 1, EVENT => 2, THREAD => 3, HAS_STACK => 4 };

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

sub column {
    read($feed, my $length, 4) == 4 or die "perfo: the events end in the middle of a batch\n";
    read $feed, my $column, unpack 'L', $length;
    return $column;
}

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
while (!$interrupted && !eof $feed) {
    # `perl.rs` describes the columns.
    my @kinds = map { my ($name, @rest) = unpack '(L/a)*', $_; [$functions{$name}, @rest] } unpack '(L/a)*', column();
    my @calls = @kinds[unpack 'L*', column()];
    my @numbers = unpack 'q*', column();
    my @stacks = unpack '(L/a)*', column();
    my @values = unpack '(L/a)*', column();
    for my $kind (@calls) {
        $kind->[FUNCTION]->(
            length $kind->[EVENT]
            ? ($kind->[EVENT], splice(@numbers, 0, 5), $kind->[THREAD], $kind->[HAS_STACK] ? frames(shift @stacks) : [])
            : (),
            unpack $kind->[TEMPLATE], shift @values
        );
    }
}
close $feed;
main::trace_end() if defined &main::trace_end;
