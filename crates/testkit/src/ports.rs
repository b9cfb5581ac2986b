use std::{
    env,
    fs::{self, File},
    net::{Ipv4Addr, TcpListener},
};

/// A loopback port that nothing listens on, and that no other test gets while this process lives.
///
/// The ports lie below the range that the system hands out, so that no outgoing connection takes one in the meantime.
pub fn free_port() -> u16 {
    let claims = env::temp_dir().join("elevon-test-ports");
    fs::create_dir_all(&claims).expect("create the folder of port claims");
    let claim = |port: &u16| {
        let Ok(file) = File::create(claims.join(port.to_string())) else { return false };
        let is_ours = file.try_lock().is_ok() && TcpListener::bind((Ipv4Addr::LOCALHOST, *port)).is_ok();
        if is_ours {
            std::mem::forget(file);
        }
        is_ours
    };
    (21_000..32_000).find(claim).expect("a free port")
}
