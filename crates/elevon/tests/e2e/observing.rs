//! The emergency stop.

use serde_json::json;

use crate::{
    aws::{Aws, manifest},
    harness::{Server, external_name},
};

#[test]
fn nothing_is_written_while_a_namespace_or_everything_is_only_observed() {
    let mut aws = Aws::start(Server::Embedded, &["topics.sns"]);
    aws.ok("create namespace other");
    let in_other = |name: &str| manifest("sns/Topic", &format!("{name}, namespace: other"), "");
    aws.declare("sns/Topic", "edited", "");
    aws.declare("sns/Topic", "deleted", "");
    aws.until_ready("topics");

    aws.ok("annotate namespace default elevon.dev/observe-only=incident");
    aws.declare("sns/Topic", "new", "");
    let said = aws.until_says("topic/new", "observe-only: Elevon would create");
    assert!(said.ends_with("kubectl annotate namespace default elevon.dev/observe-only-"), "{said}");
    let writes = aws.writes();
    aws.declare("sns/Topic", "edited", "displayName: News");
    aws.ok("delete topic/deleted --wait=false");
    aws.until_says("topic/edited", "displayName");
    aws.until_says("topic/deleted", "observe-only: Elevon would delete");
    assert_eq!(aws.writes(), writes);
    aws.kubectl.apply(&in_other("free"));
    assert_eq!(external_name(&aws.until_ready("topic/free -n other")), "free");

    aws.elevon.stop("TERM");
    aws.elevon.args.push("--observe-only".into());
    aws.elevon.start_again();
    let writes = aws.writes();
    aws.ok("annotate namespace default elevon.dev/observe-only-");
    aws.kubectl.apply(&in_other("late"));
    aws.until_says("topic/late -n other", "without --observe-only");
    aws.until_says("topic/new", "without --observe-only");
    assert_eq!(aws.writes(), writes);

    aws.ok("annotate namespace elevon-system elevon.dev/observe-only=true");
    aws.elevon.stop("TERM");
    aws.elevon.args.pop();
    aws.elevon.start_again();
    aws.until_says("topic/late -n other", "kubectl annotate namespace elevon-system");
    assert_eq!(aws.writes(), writes);

    aws.ok("annotate namespace elevon-system elevon.dev/observe-only-");
    aws.until_gone("topic/deleted");
    aws.until_ready("topics -A");
    let names = "sorted(t['TopicArn'].split(':')[-1] for t in boto3.client('sns').list_topics()['Topics'])";
    assert_eq!(aws.ask(names), json!(["edited", "free", "late", "new"]));
}
