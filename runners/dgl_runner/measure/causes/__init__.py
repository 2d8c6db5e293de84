"""Why a benchmark is slower: the two sides' profiles, joined with the diff."""
