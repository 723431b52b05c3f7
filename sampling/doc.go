// Package sampling answers the question: how do I draw from a generative model,
// and how should I spend my samples? You bring the model, as logits or a callback,
// or train one of two small built-in networks.
//
// # Which temperature, and does mixing pay?
//
// Put the counts of correct answers in [Trials]. [Trials.Recommend] says whether
// a mix of settings beats the best one on held-out questions, and
// [Trials.Allocate] finds the best mix, with a certificate and a [Dulling] report.
// [PassAtK] and [Trials.PassRate] are the unbiased pass rates.
//
// # Which token comes next?
//
//   - From logits, with penalties, top-k, top-p and min-p: [NewTokenSampler].
//   - Only text that fits a pattern or a grammar: [NewVocabulary], then
//     [Vocabulary.Regexp] or [Vocabulary.Grammar]. Pass each [Cursor.Mask] to the
//     sampler, which applies it before it truncates.
//
// # What does the diffusion model generate?
//
//   - Vectors: [Diffusion]. If guidance pushes them off the data, add a
//     [TimePredictor] from [TrainTimeNetwork] or [NewGaussianMixture].
//   - Sequences of unknown length: [Flow], from [TrainFlow], [NewLengthFlow],
//     [NewCorpusFlow] or a model of your own.
//   - Tokens of several modalities: [Masked]. [AdamW] carries its training
//     settings to another batch size.
//
// # Origin and limits
//
// Temporal alignment guidance follows "Temporal Alignment Guidance: On-Manifold
// Sampling in Diffusion Models" (arXiv 2510.11057). The flow's process, rate loss,
// two clocks and its Bernoulli and tau-leaping samplers follow the code released
// with "Variable-Length Generative Protein Design via Generalized Poisson Flow".
// The topics of masked diffusion come from "The Design Space of Tri-Modal Masked
// Diffusion Models" (arXiv 2602.21472), and AdamW's factor κ from a secondary
// summary of it. The token sampler's stages are those of vLLM, Ollama and
// llama.cpp. The allocation with its certificate and interval, the fast token
// sampler, the constraints, the exact models, both networks and the other formulas
// are our own derivation, and have had no outside review.
//
// The held-out interval's allowance for shared folds is empirical. Masking tokens
// step by step does not sample the model conditioned on validity. Alignment
// guidance tilts the distribution, so it makes an undisturbed run worse, and a
// lower time gap does not prove better samples. The ranked masked samplers are not
// exact.
package sampling
