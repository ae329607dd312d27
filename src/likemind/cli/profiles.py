"""`likemind profiles`: the rules, the groups and users' profiles."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from likemind._core.errors import LikemindError
from likemind.cli.options import DataOptions, Json, assignments
from likemind.cli.output import print_json, print_table, printable


def run(
    data: Annotated[str, Parameter(help="A file, a folder, a public set, demo or a store's URL.")],
    /,
    *,
    user: Annotated[tuple[str, ...], Parameter(help="Show this user's profile.")] = (),
    labels: Annotated[
        Path | None, Parameter(help="An expert's file of users and their categories of interest.")
    ] = None,
    setting: Annotated[
        tuple[str, ...], Parameter(help="NAME=VALUE: one of upe2's settings for rules and groups.")
    ] = (),
    out: Annotated[Path, Parameter(help="The folder for the page.")] = Path("likemind-profiles"),
    write_profiles: Annotated[
        Path | None,
        Parameter(help="Write everyone's profile, or those of --user, as .json or .xml."),
    ] = None,
    write_transactions: Annotated[
        Path | None, Parameter(help="Write the interactions as .json or .xml.")
    ] = None,
    as_json: Json = False,
    reading: DataOptions | None = None,
) -> None:
    """Learn and show the rules, profiles and groups of users."""
    from likemind._core.files import write_text
    from likemind._core.progress import notice
    from likemind.experiments.folder import OutputFolder
    from likemind.profiles import documents
    from likemind.profiles.analyzer import GroupSettings, form_groups
    from likemind.profiles.extractor import ProfileExtractor
    from likemind.report import profiles as report

    reading = reading or DataOptions()
    given = assignments(setting, "--setting") | ({"labels": str(labels)} if labels else {})
    settings = GroupSettings.parse("profiles", given)
    outputs = [path for path in (write_profiles, write_transactions) if path]
    _check_outputs(outputs, [data, settings.labels, reading.users, reading.items])

    dataset = reading.load(data)
    extractor = ProfileExtractor.learn(dataset, settings)
    named = list(extractor.profiles(dataset, user))
    found = extractor.classify(dataset)
    table = report.group_table(extractor, found, form_groups(found, settings))
    folder = OutputFolder(out, origin=dataset.fingerprint)
    with folder.publishing() as staging:
        page = report.profiles_page(dataset, extractor, found, table, user)
        write_text(staging / "profiles.html", page)
    if write_profiles:
        documents.write_profiles(named or extractor.profiles(dataset), write_profiles)
    if write_transactions:
        documents.write_transactions(dataset, write_transactions)

    if as_json:
        groups = [
            {"category": each.category, "interested": interested, "members": members}
            | {"quality": each.quality._asdict(), "rules": asdict(each.rules)["rules"]}
            for each, (_, interested, members, *_) in zip(
                extractor.rule_sets, table.rows(), strict=True
            )
        ]
        document = {"groups": groups, "profiles": [asdict(profile) for profile in named]}
        print_json(document | {"notes": extractor.notes, "report": folder.written["profiles.html"]})
    else:
        for rule_set in () if user else extractor.rule_sets:
            print(printable(f"{rule_set.category}\n{rule_set.rules}\n"))
        print_table(table.columns, table.iter_rows())
        print(report.QUALITY_NOTE, report.headline(dataset, found), sep="\n")
        for note in extractor.notes:
            print(printable(note))
        for name, sections in report.profiles_in_words(dataset, extractor, user):
            print(printable(f"\nUser {name}"))
            for heading, lines in sections:
                print(printable("\n    ".join([f"  {heading}", *lines])))
    notice(f"Page: {folder.written['profiles.html']}")


def _check_outputs(outputs: list[Path], inputs: list[object]) -> None:
    from likemind._core.files import check_writable
    from likemind.profiles.documents import document_format

    taken = {Path(each).expanduser().resolve() for each in inputs if isinstance(each, str | Path)}
    for output in outputs:
        document_format(output)
        check_writable(output)
        if (path := output.expanduser().resolve()) in taken:
            raise LikemindError(f"{output} is already an input or an output. Name another file.")
        taken.add(path)
