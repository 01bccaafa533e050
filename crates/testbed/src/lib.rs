//! A Rancher double, a real-cluster lab and a terminal driver.
