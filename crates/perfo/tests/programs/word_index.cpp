// Builds and queries a small search index: a mix of its own, inlined, library and kernel code.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <random>
#include <string>
#include <thread>
#include <unordered_map>
#include <vector>

#define KEEP __attribute__((noinline))

using Index = std::unordered_map<std::string, std::vector<int>>;

KEEP std::string make_document(std::mt19937 &random) {
    std::string text;
    for (int word = 0; word < 400; word++) {
        char spelling[16];
        snprintf(spelling, sizeof spelling, "W%x ", unsigned(std::pow(50000.0, random() / 4294967296.0)));
        text += spelling;
    }
    return text;
}

KEEP std::string store_and_load(std::string text) {
    FILE *file = tmpfile();
    fwrite(text.data(), 1, text.size(), file);
    rewind(file);
    text.resize(fread(text.data(), 1, text.size(), file));
    fclose(file);
    return text;
}

KEEP std::vector<std::string> tokenize(const std::string &text) {
    std::vector<std::string> words(1);
    for (char letter : text) {
        if (letter == ' ') words.emplace_back();
        else words.back() += char(tolower(letter));
    }
    return words;
}

KEEP void add_postings(Index &index, const std::vector<std::string> &words, int document) {
    for (const std::string &word : words) {
        std::vector<int> &postings = index[word];
        if (postings.empty() || postings.back() != document)
            postings.push_back(document);
    }
}

KEEP Index build_index(int documents) {
    std::mt19937 random(1);
    Index index;
    for (int document = 0; document < documents; document++)
        add_postings(index, tokenize(store_and_load(make_document(random))), document);
    return index;
}

KEEP std::map<int, double> score(const Index &index, const std::vector<std::string> &query) {
    std::map<int, double> scores;
    for (const std::string &word : query)
        if (auto found = index.find(word); found != index.end())
            for (int document : found->second) scores[document] += 1 / std::log(2.0 + found->second.size());
    return scores;
}

KEEP int rank(const std::map<int, double> &scores) {
    std::vector<std::pair<double, int>> ranked;
    for (auto [document, value] : scores) ranked.emplace_back(-value, document);
    std::sort(ranked.begin(), ranked.end());
    return ranked.empty() ? 0 : ranked[0].second;
}

KEEP void answer_queries(const Index &index, int queries) {
    std::mt19937 random(2);
    long sum = 0;
    while (queries--) sum += rank(score(index, tokenize(make_document(random).substr(0, 30))));
    printf("%ld\n", sum);
}

int main(int argc, char **argv) {
    int documents = atoi(argv[1]);
    Index index = build_index(documents);
    std::thread second(answer_queries, std::cref(index), documents / 200);
    answer_queries(index, documents / 100);
    second.join();
}
