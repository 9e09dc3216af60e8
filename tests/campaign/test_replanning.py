"""A status report uses the stored plan for as long as the files that it was made from are unchanged."""

from functools import partial
from pathlib import Path

from tcsys.campaign.campaign import Campaign
from tcsys.campaign.paths import CampaignPaths
from tcsys.campaign.plan import file_stamps, plan_cases
from tcsys.campaign.settings import Selection, WrfRun
from tcsys.campaign.state import CaseState, save_state
from tcsys.site.settings import Site


def test_a_status_report_plans_again_only_after_a_template_or_track_file_is_edited(tracks):
    paths = CampaignPaths(folder=Path("out"), scratch=Path("scratch"))
    plans = []

    def plan():
        plans.append(plan_cases(tracks, Selection(only=["S201800"]), WrfRun(templates=Path.cwd())))
        return plans[-1]

    def campaign():
        stamps = partial(file_stamps, WrfRun(templates=Path.cwd()), ["tracks"])
        return Campaign(plan, "study", Site(), paths, stamps=stamps)

    def status_plans_again():
        plans.clear()
        campaign().status()
        return bool(plans)

    Path("tracks").mkdir()
    edits = [
        ("tracks/a", "1"),
        ("tracks/a", "12"),
        ("tracks/b", "1"),
        ("namelist.input", "&domains e_vert = 45 /"),
    ]
    for name, text in edits:
        Path(name).write_text(text)
        assert status_plans_again()
        save_state(paths.case(plan()[0].key), CaseState(state="done"))
        campaign().run()
        assert not status_plans_again()

    # A campaign can be cancelled even when it cannot be planned.
    Path("namelist.input").write_text("broken")
    campaign().cancel()
