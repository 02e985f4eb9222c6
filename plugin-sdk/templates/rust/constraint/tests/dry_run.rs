use loadcell_sdk::testing::dry_run;

#[test]
fn it_ends_only_the_overloaded_stage() {
    let report = dry_run("constant --rate 1,20 --target sim:slots=4 --constraint PLUGIN:ttft=1s");
    assert_eq!(report["stages"][0]["stop_reason"], "max-duration");
    assert_eq!(report["stages"][1]["stop_reason"], "ttft-too-high");
}
