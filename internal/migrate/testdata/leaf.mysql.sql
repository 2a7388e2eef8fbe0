-- MySQL dump 10.13
/*!40101 SET NAMES utf8mb4 */;
DROP TABLE IF EXISTS `leaf_alloc`;
CREATE TABLE `leaf_alloc` (
  `biz_tag` varchar(128) NOT NULL DEFAULT '',
  `step` int(11) NOT NULL COMMENT 'size; of (one, fetch',
  `max_id` decimal(20,0) NOT NULL DEFAULT '1',
  `description` varchar(256) DEFAULT NULL,
  PRIMARY KEY (`biz_tag`)
) ENGINE=InnoDB;
INSERT INTO `leaf_alloc` VALUES ('orders',2000,1234567,'Orders, \"web\" | app'),
(_utf8mb4 X'E794A8E688B7',500,9007199254740993,NULL);
-- Dump completed
