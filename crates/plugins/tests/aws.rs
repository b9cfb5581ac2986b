//! What only a large plugin has: the legacy type system, identities, write-only attributes and data sources.

#![cfg(test)]

use elevon_plugins::{Applied, Launch, Pool, PoolOptions, Schemas};
use elevon_testkit::Moto;
use elevon_testkit::programs::plugin;
use serde_json::json;

#[tokio::test]
async fn a_write_only_value_reaches_the_cloud_and_no_state() {
    let moto = Moto::start();
    let env = moto.plugin_env().into_iter().collect();
    let schemas = Schemas::load(&plugin("aws"), env!("CARGO_TARGET_TMPDIR").as_ref(), &env).await.unwrap();
    let config = json!({"region": "us-east-1", "access_key": "a", "secret_key": "b", "skip_metadata_api_check": true});
    let pool = Pool::new(PoolOptions { env, ..PoolOptions::default() });
    let lease = pool.lease(&Launch { schemas: schemas.clone(), config, env: [].into() }).await.unwrap();

    let caller = schemas.data_source("aws_caller_identity").unwrap();
    let caller = lease.read_data(&caller, &caller.block().empty_value()).await.unwrap();
    assert_eq!(caller.get("account_id").as_str(), Some("123456789012"));

    let parameter = schemas.resource("aws_ssm_parameter").unwrap();
    let config = |kind| json!({"name": "token", "type": kind, "value_wo": "hunter2", "value_wo_version": 1});
    let config = |kind| parameter.block().value_from_json(&config(kind)).unwrap();
    let complaints = lease.validate(&parameter, &config("hunter2")).await.unwrap();
    assert!(complaints[0].to_string().contains("got (sensitive)"), "{complaints:?}");

    let config = config("SecureString");
    let applied = lease.apply(lease.plan(&parameter, None, &config).await.unwrap()).await;
    let Applied::Done(Some(created)) = applied else { panic!("{applied:?}") };
    let script = "print(boto3.client('ssm').get_parameter(Name='token', WithDecryption=True)['Parameter']['Value'])";
    assert_eq!(moto.boto3(script).trim(), "hunter2");
    assert!(!serde_json::to_string(&created.to_stored()).unwrap().contains("hunter2"));

    let loaded = lease.load(&parameter, &created.to_stored()).await.unwrap();
    assert_eq!(loaded.identity.as_ref().unwrap().value.get("name").as_str(), Some("token"));
    let read = lease.read(&parameter, &loaded).await.unwrap().unwrap();
    assert_eq!(lease.plan(&parameter, Some(&read), &config).await.unwrap().changes, []);
    assert!(matches!(lease.destroy(&parameter, &read).await, Applied::Done(None)));
    assert_eq!(lease.read(&parameter, &read).await.unwrap(), None);

    // The block that is left out is planned as unknown, and must not reach the cloud as an empty one.
    let indexing = schemas.resource("aws_iot_indexing_configuration").unwrap();
    let config = json!({"thing_indexing_configuration": [{"thing_indexing_mode": "REGISTRY"}]});
    let config = indexing.block().value_from_json(&config).unwrap();
    let applied = lease.apply(lease.plan(&indexing, None, &config).await.unwrap()).await;
    assert!(matches!(applied, Applied::Done(Some(_))), "{applied:?}");
}
