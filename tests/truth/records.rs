//! What truly happened.

use std::time::SystemTime;

use serde_json::json;

/// One request that was answered to its end.
pub struct Record {
    pub first_byte_in: SystemTime,
    pub last_byte_in: SystemTime,
    pub first_token_out: SystemTime,
    pub last_token_out: SystemTime,
    pub tokens: u32,
    pub body_bytes: usize,
}

#[derive(Default)]
pub struct Records {
    ended: Vec<Record>,
    in_flight: u32,
    peak_in_flight: u32,
}

impl Records {
    pub fn begin(&mut self) {
        self.in_flight += 1;
        self.peak_in_flight = self.peak_in_flight.max(self.in_flight);
    }

    /// A request whose client has left has no record.
    pub fn end(&mut self, record: Option<Record>) {
        self.in_flight -= 1;
        self.ended.extend(record);
    }

    /// The requests come in the order of their arrival. Each one's times count from its first byte.
    pub fn to_json(&self) -> String {
        let mut ended: Vec<&Record> = self.ended.iter().collect();
        ended.sort_by_key(|record| record.first_byte_in);
        let requests = ended.iter().map(|record| {
            json!({
                "arrived_ms": span_ms(ended[0].first_byte_in, record.first_byte_in),
                "upload_ms": span_ms(record.first_byte_in, record.last_byte_in),
                "ttft_ms": span_ms(record.first_byte_in, record.first_token_out),
                "e2e_ms": span_ms(record.first_byte_in, record.last_token_out),
                "sent": record.tokens,
                "body_bytes": record.body_bytes,
            })
        });
        let requests: Vec<_> = requests.collect();
        json!({ "peak_in_flight": self.peak_in_flight, "requests": requests }).to_string()
    }
}

fn span_ms(from: SystemTime, to: SystemTime) -> f64 {
    to.duration_since(from).unwrap_or_default().as_secs_f64() * 1000.0
}
