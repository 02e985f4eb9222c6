use loadcell_sdk::testing::dry_run;

#[test]
fn it_finds_the_server_s_slots() {
    let report = dry_run("PLUGIN --ttft 200ms --target sim:slots=4");
    assert_eq!(report["conclusion"]["best_streams"], 4);
}
