"""`likemind models`."""

from likemind.cli.options import Json
from likemind.cli.output import print_json, print_table


def run(name: str | None = None, /, *, json: Json = False) -> None:
    """List the models, their settings and the data that each needs.

    Args:
        name: Show this model's formula, and each setting in full.
    """
    from likemind.models.reference import describe
    from likemind.zoo import model_names

    models = [describe(each) for each in ([name] if name else model_names())]
    if json:
        print_json({"models": models})
    elif name:
        model = models[0]
        print(f"{name}: {model['summary']}\n\n{model['method']}\n")
        print(f"Needs: {', '.join(model['needs']) or 'only users and items'}\n")
        header = ["setting", "default", "values", "tuned over", "meaning"]
        print_table(header, [[each[key] for key in header] for each in model["settings"]])
    else:
        rows = [
            [
                model["name"],
                "ratings, lists" if model["predicts_ratings"] else "lists",
                ", ".join(model["needs"]),
                model["summary"],
                ", ".join(each["setting"] for each in model["settings"]),
            ]
            for model in models
        ]
        print_table(["model", "gives", "needs", "what it is", "settings"], rows)
        print("\nFor a model's formula and defaults: likemind models NAME")
