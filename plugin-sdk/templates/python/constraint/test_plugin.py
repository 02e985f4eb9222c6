import unittest

from sdk.testing import dry_run


class PluginTest(unittest.TestCase):
    def test_it_ends_only_the_overloaded_stage(self) -> None:
        report = dry_run("constant --rate 1,20 --target sim:slots=4 --constraint PLUGIN:ttft=1s")
        self.assertEqual([stage["stop_reason"] for stage in report["stages"]], ["max-duration", "ttft-too-high"])
