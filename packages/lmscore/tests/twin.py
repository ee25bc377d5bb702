"""The raw layout as its description reads: float64, one head at a time, no cache and nothing shared."""

import torch


def logits(checkpoint, tokens):
    cfg = {"rope_theta": 50000, "qk_norm": True, "n_loop": 1, **checkpoint["cfg"]}
    weights = {name: tensor.double() for name, tensor in checkpoint["model"].items()}
    size, count = cfg["d_model"] // cfg["n_head"], len(tokens)
    angles = torch.arange(count).double()[:, None] / cfg["rope_theta"] ** (torch.arange(0, size, 2).double() / size)

    def norm(x, gain):
        return x / (x.square().mean(-1, keepdim=True) + 1e-6).sqrt() * weights[gain]

    def head(x, block, part, index):
        x = (x @ weights[f"{block}.attn.{part}.weight"].T)[:, index * size : (index + 1) * size]
        if part == "v":
            return x
        x = norm(x, f"{block}.attn.{part}n.w") if cfg["qk_norm"] else x
        turned = torch.complex(x[:, : size // 2], x[:, size // 2 :]) * torch.exp(1j * angles)
        return torch.cat([turned.real, turned.imag], dim=1)

    x = weights["tok.weight"][list(tokens)]
    for block in [f"blocks.{layer}" for layer in range(cfg["n_layer"])] * cfg["n_loop"]:
        seen, mixed = norm(x, f"{block}.n1.w"), []
        for index in range(cfg["n_head"]):
            group = index // (cfg["n_head"] // cfg["n_kv_head"])
            scores = head(seen, block, "q", index) @ head(seen, block, "k", group).T / size**0.5
            scores[torch.ones(count, count).triu(1).bool()] = -torch.inf
            mixed.append(scores.softmax(-1) @ head(seen, block, "v", group))
        x = x + torch.cat(mixed, dim=1) @ weights[f"{block}.attn.o.weight"].T
        seen = norm(x, f"{block}.n2.w")
        gate, up = (seen @ weights[f"{block}.mlp.{part}.weight"].T for part in ("gate", "up"))
        x = x + (gate * gate.sigmoid() * up) @ weights[f"{block}.mlp.down.weight"].T
    return norm(x, "norm.w") @ weights["head.weight"].T


def log_likelihoods(checkpoint, prompt, candidate):
    """Of each token of the candidate, and then of EOS."""
    found = logits(checkpoint, [*prompt, *candidate]).log_softmax(-1)
    return [found[len(prompt) - 1 + at, token].item() for at, token in enumerate([*candidate, 0])]


def greedy(checkpoint, prompt, *, eos_ids, max_new, context_length):
    sampled = []
    while True:
        sampled.append(int(logits(checkpoint, [*prompt, *sampled])[-1].argmax()))
        if sampled[-1] in eos_ids:
            return sampled, "eos"
        if len(prompt) + len(sampled) > context_length:
            return sampled, "context_limit"
        if len(sampled) == max_new:
            return sampled, "max_new"
