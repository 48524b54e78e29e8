"""`hubbub check`: calls generated from the tools' schemas, without a model. The detectors analyze their traces."""
