//! Datasets as people save them.
