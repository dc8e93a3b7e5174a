// Standard containers and algorithms: deep inlining, and names of every kind.
#include <algorithm>
#include <functional>
#include <iostream>
#include <map>
#include <memory>
#include <random>
#include <tuple>
#include <variant>

namespace {
template <class... Parts> auto joined(Parts &&...parts) -> decltype((parts + ...)) { return (parts + ...); }

struct Tally {
    std::map<std::string, int> counts;
    int most() const & { return std::max_element(counts.begin(), counts.end(), [](auto &a, auto &b) { return a.second < b.second; })->second; }
    template <class T> explicit operator T *() { return nullptr; }
};
}

template <int N> int call(int (Tally::*member)() const &, Tally (&tallies)[N], void (*(*)(int))(char)) { return (tallies[0].*member)(); }

int main(int argc, char **argv) {
    std::mt19937_64 random(argc);
    std::vector<std::tuple<double, std::variant<int, char>>> rows(argc * 10);
    for (auto &row : rows) row = {std::normal_distribution<>()(random), argc};
    std::sort(rows.begin(), rows.end());
    Tally tallies[2];
    std::function<void(const char *)> count = [&](const char *word) { tallies[0].counts[word]++; };
    std::for_each(argv, argv + argc, count);
    std::cout << joined(call(&Tally::most, tallies, nullptr), *std::make_shared<long>(2)) << static_cast<int *>(tallies[1]) << '\n';
}
