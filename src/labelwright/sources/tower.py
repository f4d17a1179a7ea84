"""The shape of an image or text encoder like CLIP's, read without importing transformers."""

from dataclasses import dataclass
from typing import Any

from labelwright.core.errors import check_choice

_ACTIVATIONS = ("quick_gelu", "gelu", "gelu_pytorch_tanh")


@dataclass(frozen=True)
class Tower:
    """The shape of an image encoder or a text encoder."""

    layers: int
    heads: int
    epsilon: float
    activation: str

    def updated(self, config: dict[str, Any]) -> "Tower":
        """This shape with a config's values. Published configs leave out the defaults."""
        activation = config.get("hidden_act", self.activation)
        check_choice("`hidden_act` in the model's config", activation, _ACTIVATIONS)
        return Tower(
            layers=config.get("num_hidden_layers", self.layers),
            heads=config.get("num_attention_heads", self.heads),
            epsilon=config.get("layer_norm_eps", self.epsilon),
            activation=activation,
        )
