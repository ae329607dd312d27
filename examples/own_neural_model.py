"""GRU4Rec (Hidasi et al. 2016) as a likemind model. It needs the extra `neural`."""

from torch import nn

import likemind as lm


class GRU4RecSettings(lm.NeuralSettings):
    dropout: float = lm.setting(0.3, "The share of inputs dropped in training.", ge=0, lt=1)


class Recurrence(nn.Module):
    def __init__(self, factors, dropout):
        super().__init__()
        self.dropout = nn.Dropout(dropout)
        self.gru = nn.GRU(factors, factors, batch_first=True)
        self.norm = nn.LayerNorm(factors)

    def forward(self, embeddings):
        return self.norm(self.gru(self.dropout(embeddings))[0])


class GRU4Rec(lm.NeuralModel):
    """A recurrent network that reads the latest items in order."""

    name = "gru4rec"
    settings: GRU4RecSettings

    def encoder(self):
        return Recurrence(self.settings.factors, self.settings.dropout)


if __name__ == "__main__":
    print(lm.benchmark("demo:rows=5000", ["gru4rec:epochs=2"], split="last").table)
