"""POPGym's games of dealt cards: RepeatPrevious, RepeatFirst, Autoencode and CountRecall."""
