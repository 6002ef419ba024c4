"""From folders and label tables to checked sets of clips. No torch."""

from sedkit.corpora.corpus import Corpus, Data, check, load_corpus

__all__ = ["Corpus", "Data", "check", "load_corpus"]
