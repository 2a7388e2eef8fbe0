CREATE TABLE `hibernate_sequences` (
  `sequence_name` varchar(255) NOT NULL,
  `next_val` bigint DEFAULT NULL,
  `increment_by` int NOT NULL,
  `comment` varchar(255) DEFAULT NULL,
  PRIMARY KEY (`sequence_name`)
);
INSERT INTO `hibernate_sequences` VALUES ('orders',1234567,50,'Web orders'),('用户',9007199254740993,20,NULL);
