"""The least of rocKE that krepro calls, under the names and signatures of its source."""
