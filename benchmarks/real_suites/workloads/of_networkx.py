from concurrent.futures import ThreadPoolExecutor

import networkx as nx

SMALL, LARGE = nx.gnm_random_graph(40, 160, seed=1), nx.gnm_random_graph(600, 2400, seed=1)
MEDIUM = nx.gnm_random_graph(120, 400, seed=1)
POOL = ThreadPoolExecutor(2)


def time_betweenness():
    nx.betweenness_centrality(SMALL)


def time_in_a_pool():
    list(POOL.map(nx.betweenness_centrality, [SMALL, SMALL]))


def time_components():
    list(nx.connected_components(LARGE))


def time_clustering():
    nx.clustering(MEDIUM)


def time_floyd():
    nx.floyd_warshall_numpy(MEDIUM)


def time_matrix():
    nx.to_numpy_array(LARGE)


def time_dijkstra():
    nx.single_source_dijkstra_path_length(LARGE, 0)
