//! A TCP proxy before the API server, which plays etcd's loss of quorum.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use super::SWITCH;
use crate::harness::{block_on, runtime};

pub struct Gate {
    pub url: String,
    open: watch::Sender<bool>,
    outages: AtomicUsize,
}

impl Gate {
    pub fn before(server: SocketAddr) -> Arc<Self> {
        let listener = block_on(TcpListener::bind((SWITCH, 0))).unwrap();
        let url = format!("https://{}", listener.local_addr().unwrap());
        let (open, is_open) = watch::channel(true);
        runtime().spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relay(client, server, is_open.clone()));
            }
        });
        let outages = AtomicUsize::new(0);
        Arc::new(Self { url, open, outages })
    }

    pub fn is_open(&self) -> bool {
        *self.open.borrow()
    }

    pub fn close(&self) {
        self.outages.fetch_add(1, Ordering::SeqCst);
        self.open.send_replace(false);
    }

    pub fn open(&self) {
        self.open.send_replace(true);
    }

    pub fn outages(&self) -> usize {
        self.outages.load(Ordering::SeqCst)
    }
}

/// An outage is silence, not a refusal. When it ends, every connection breaks.
async fn relay(mut client: TcpStream, server: SocketAddr, mut is_open: watch::Receiver<bool>) {
    let Ok(mut server) = TcpStream::connect(server).await else {
        return;
    };
    tokio::select! {
        biased;
        _ = is_open.wait_for(|open| !open) => {}
        _ = copy_bidirectional(&mut client, &mut server) => return,
    }
    let _ = is_open.wait_for(|open| *open).await;
}
