//! A TCP proxy in front of the API server, which simulates etcd's loss of quorum.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use super::BRIDGE_IP;
use crate::harness::{block_on, runtime};

/// The hosts' and the controller's route to the API server. During an outage it forwards nothing.
pub struct ApiProxy {
    pub url: String,
    up: watch::Sender<bool>,
    outages: AtomicUsize,
}

impl ApiProxy {
    pub fn start(server: SocketAddr) -> Arc<Self> {
        let listener = block_on(TcpListener::bind((BRIDGE_IP, 0))).unwrap();
        let url = format!("https://{}", listener.local_addr().unwrap());
        let (up, is_up) = watch::channel(true);
        runtime().spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relay(client, server, is_up.clone()));
            }
        });
        let outages = AtomicUsize::new(0);
        Arc::new(Self { url, up, outages })
    }

    pub fn is_up(&self) -> bool {
        *self.up.borrow()
    }

    pub fn begin_outage(&self) {
        self.outages.fetch_add(1, Ordering::SeqCst);
        self.up.send_replace(false);
    }

    pub fn end_outage(&self) {
        self.up.send_replace(true);
    }

    /// How many outages have begun so far.
    pub fn outages(&self) -> usize {
        self.outages.load(Ordering::SeqCst)
    }
}

/// Forwards one connection. An outage is silence, not a refusal, and when it ends the connection
/// breaks.
async fn relay(mut client: TcpStream, server: SocketAddr, mut is_up: watch::Receiver<bool>) {
    let Ok(mut server) = TcpStream::connect(server).await else {
        return;
    };
    tokio::select! {
        biased;
        _ = is_up.wait_for(|up| !up) => {}
        _ = copy_bidirectional(&mut client, &mut server) => return,
    }
    let _ = is_up.wait_for(|up| *up).await;
}
