# Track-only forecasters on JMA's tracks, after the LFInformer paper (doi:10.3390/app16010436). It needs data.jma.
title: Forecasting tracks from their history
out: ../runs/lfinformer

tracks: site:jma
split: {train: 1951-2017, test: 2018-2022}
leads: [6, 12, 24, 48, 72]

models: [persistence, cliper, rnn, gru, lstm, transformer, informer, informer-lstm, lstm-fecam, lfinformer]
sweep: {trials: 32, spaces: ../tune}
