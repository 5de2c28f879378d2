// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

/// @notice Privacy spent: mu squared in units of 1e-9, and a remainder of delta in units of 1e-15.
struct Cost {
    uint64 mu2;
    uint64 delta;
}

/// @notice A batch's limit, and its spending with live reservations included.
struct Budget {
    Cost limit;
    Cost spent;
}

/// @notice A provider's place in a job, with the batches from `firstBatch` to `version - 1`.
struct Seat {
    address provider;
    bytes32 dataset;
    uint32 firstBatch;
    uint32 version;
}

/// @notice What each provider consents to. `source` is zero unless the job is a cache hit.
/// `workflow` names the kind of job, and `program` its version. `organisations` has one for each seat.
/// `disclosure` says what the partners of a join learn about each other, and is empty in other jobs.
struct Terms {
    bytes32 job;
    address requester;
    string purpose;
    bytes32 fingerprint;
    bytes32 source;
    Cost cost;
    Seat[] seats;
    bool sealed_;
    uint64 deadline;
    uint64 expiry;
    bytes details;
    string workflow;
    uint32 program;
    bool election;
    string[] organisations;
    string disclosure;
}

/// @notice How one seat did. A lower score is better.
struct Share {
    uint32 score;
    uint32 rounds;
    uint64 credit;
    bool expelled;
}

/// @notice What the committee signs: the model's hash, the transcript's root and one share a seat.
struct Block {
    bytes32 job;
    bytes32 model;
    bytes32 root;
    Share[] shares;
    uint64 time;
    uint64 expiry;
}

/// @notice A provider's word on what a job really spent.
struct Settlement {
    bytes32 job;
    bytes32 dataset;
    Cost spent;
    uint64 expiry;
}

struct SignedSettlement {
    Settlement settlement;
    bytes signature;
}

/// @title The EIP-712 struct hashes of the records
library Records {
    string private constant COST = "Cost(uint64 mu2,uint64 delta)";
    string private constant SEAT = "Seat(address provider,bytes32 dataset,uint32 firstBatch,uint32 version)";
    string private constant SHARE = "Share(uint32 score,uint32 rounds,uint64 credit,bool expelled)";
    string private constant TERMS = "Terms(bytes32 job,address requester,string purpose,bytes32 fingerprint,"
        "bytes32 source,Cost cost,Seat[] seats,bool sealed,uint64 deadline,uint64 expiry,bytes details";
    string private constant ADDED_TERMS =
        ",string workflow,uint32 program,bool election,string[] organisations,string disclosure";
    string private constant BLOCK =
        "Block(bytes32 job,bytes32 model,bytes32 root,Share[] shares,uint64 time,uint64 expiry)";
    string private constant SETTLEMENT = "Settlement(bytes32 job,bytes32 dataset,Cost spent,uint64 expiry)";
    string private constant ROTATION = "Rotation(address member,address successor,uint64 expiry)";

    function hash(Terms calldata terms) internal pure returns (bytes32) {
        bytes32[] memory organisations = new bytes32[](terms.organisations.length);
        for (uint256 i = 0; i < organisations.length; ++i) {
            organisations[i] = keccak256(bytes(terms.organisations[i]));
        }
        bytes memory added = abi.encode(
            keccak256(bytes(terms.workflow)),
            terms.program,
            terms.election,
            keccak256(abi.encodePacked(organisations)),
            keccak256(bytes(terms.disclosure))
        );
        bytes32 kind = keccak256(bytes(string.concat(TERMS, ADDED_TERMS, ")", COST, SEAT)));
        return keccak256(bytes.concat(kind, _encodeFirstFields(terms), added));
    }

    /// @dev As the contract's first version hashed them. Its terms ended with `details`.
    function hashAsFirstVersion(Terms calldata terms) internal pure returns (bytes32) {
        bytes32 kind = keccak256(bytes(string.concat(TERMS, ")", COST, SEAT)));
        return keccak256(bytes.concat(kind, _encodeFirstFields(terms)));
    }

    function hash(Block calldata block_) internal pure returns (bytes32) {
        bytes32[] memory shares = new bytes32[](block_.shares.length);
        for (uint256 i = 0; i < shares.length; ++i) {
            shares[i] = keccak256(abi.encode(keccak256(bytes(SHARE)), block_.shares[i]));
        }
        return keccak256(
            abi.encode(
                keccak256(abi.encodePacked(BLOCK, SHARE)),
                block_.job,
                block_.model,
                block_.root,
                keccak256(abi.encodePacked(shares)),
                block_.time,
                block_.expiry
            )
        );
    }

    function hash(Settlement calldata settlement) internal pure returns (bytes32) {
        return keccak256(
            abi.encode(
                keccak256(abi.encodePacked(SETTLEMENT, COST)),
                settlement.job,
                settlement.dataset,
                _hash(settlement.spent),
                settlement.expiry
            )
        );
    }

    function hashRotation(address member, address successor, uint64 expiry) internal pure returns (bytes32) {
        return keccak256(abi.encode(keccak256(bytes(ROTATION)), member, successor, expiry));
    }

    function _encodeFirstFields(Terms calldata terms) private pure returns (bytes memory) {
        bytes32[] memory seats = new bytes32[](terms.seats.length);
        for (uint256 i = 0; i < seats.length; ++i) {
            seats[i] = keccak256(abi.encode(keccak256(bytes(SEAT)), terms.seats[i]));
        }
        bytes memory head =
            abi.encode(terms.job, terms.requester, keccak256(bytes(terms.purpose)), terms.fingerprint, terms.source);
        bytes memory tail = abi.encode(
            _hash(terms.cost),
            keccak256(abi.encodePacked(seats)),
            terms.sealed_,
            terms.deadline,
            terms.expiry,
            keccak256(terms.details)
        );
        return bytes.concat(head, tail);
    }

    function _hash(Cost calldata cost) private pure returns (bytes32) {
        return keccak256(abi.encode(keccak256(bytes(COST)), cost));
    }
}
