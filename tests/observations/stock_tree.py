"""The starter kit's normalisation of the stock tree, written plainly."""

import numpy as np


def rows_of(node, depth):
    if not isinstance(node, tuple):
        return [[-np.inf] * 11] * ((4 ** (depth + 1) - 1) // 3)
    rows = [[float(value) for value in node[:11]]]
    for side in "LFRB" if depth else "":
        rows += rows_of(node.childs[side], depth - 1)
    return rows


def normalised(tree, depth):
    rows = np.array(rows_of(tree, depth))
    distances = rows[:, 6]
    high = 1 + max([1, *(value for value in distances if 0 <= value < 1000)])
    low = min([high, *(value for value in distances if value >= 0)])
    distances = distances / high if low == high else (distances - low) / (high - low)
    return np.clip(np.concatenate([rows[:, :6].ravel() / 10, distances, rows[:, 7:].ravel()]), -1, 1)
