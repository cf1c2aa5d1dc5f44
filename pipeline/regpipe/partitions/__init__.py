"""Load, fit and augment as tasks on partitions of whole groups. A table that fits in memory is one partition.

    split     each share of the input -> `rows/N`, its batches, and `model/N`, their model columns by hash
    fit       a range of hashes from every `model/N` -> its groups' summary, and `fitted/P`, a result a row
    augment   `rows/N` and its stretch of every `fitted/P` -> `augmented/N`

Tasks read and write a `Store`, and pass only summaries, so they can run on other machines.
"""
